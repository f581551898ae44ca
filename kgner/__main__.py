from kgner.cli import main

main()
