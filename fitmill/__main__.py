from fitmill.cli import main

main()
