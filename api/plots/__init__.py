"""Pictures of models and results. They need matplotlib: pip install 'beliefmesh[plot]'."""
