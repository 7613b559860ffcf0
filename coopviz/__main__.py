from coopviz.cli import main

raise SystemExit(main())
