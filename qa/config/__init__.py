"""params.yaml → one resolved, validated config per variant and per data set."""
