"""The runs that this process executes: their admission, their agent and their record."""
