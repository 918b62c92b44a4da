from reground.cli import main

main()
