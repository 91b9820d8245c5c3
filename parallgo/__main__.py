from parallgo.cli import main

raise SystemExit(main())
