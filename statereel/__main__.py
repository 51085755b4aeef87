from statereel.cli import main

main()
