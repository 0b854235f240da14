from fempde.cli.main import main

main()
