"""Sessions and prepared scripts: state that outlasts a job. The coordinator owns it, so no kill can lose it."""
