from ._kinds import Kind

EVENT: Kind
