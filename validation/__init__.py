"""Cross-checks against R's ldr, glmnet and pls. Run `python -m validation`."""
