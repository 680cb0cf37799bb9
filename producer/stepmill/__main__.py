from stepmill.cli import main

main()
