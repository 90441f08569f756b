"""Tables of grooves: measured depths for fitting, and settings for prediction."""
