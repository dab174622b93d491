from recon.cli.app import main

main()
