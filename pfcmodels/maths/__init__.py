"""The mathematics: arrays in, frozen records out. Nothing here knows pandas or formulas."""
