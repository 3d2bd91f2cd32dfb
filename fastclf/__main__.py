from fastclf.cli import main

raise SystemExit(main())
