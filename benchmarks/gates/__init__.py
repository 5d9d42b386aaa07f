"""Do the default gates of robustness and explainability tell good models from bad ones on real tables?"""
