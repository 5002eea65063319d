from steadylift.cli import main

raise SystemExit(main())
