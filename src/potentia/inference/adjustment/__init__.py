"""What an input is adjusted for: the basis, the selection of its terms, and the residuals."""
