"""An example backend, for an invented fabric of tiles that have private SRAM and no shared memory."""
