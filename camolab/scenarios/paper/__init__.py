"""Real paper: sheets and wrap panels as PDF, and photographs of sheets read back."""
