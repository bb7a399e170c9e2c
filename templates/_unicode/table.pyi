MEMBERS: dict[str, str]
