from landscaper.cli.main import main

main()
