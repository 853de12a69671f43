from eval_pipeline.cli.main import main

raise SystemExit(main())
