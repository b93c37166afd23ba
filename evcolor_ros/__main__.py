from evcolor_ros.cli.main import main

main()
