from gcm.cli import main

main()
