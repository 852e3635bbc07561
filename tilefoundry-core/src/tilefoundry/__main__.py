from tilefoundry.cli import main

main()
