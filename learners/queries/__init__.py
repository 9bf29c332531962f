"""What to ask: budgets, the strategies that spend them, and a score of what a label is worth."""
