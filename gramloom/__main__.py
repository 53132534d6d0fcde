from gramloom.cli.main import main

main()
