"""What each model kind loads, trains, reports and predicts."""
