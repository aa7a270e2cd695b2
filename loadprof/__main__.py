from loadprof.cli.main import main

main()
