"""The intermediate representations: types, HIR, structured forms and TIR."""
