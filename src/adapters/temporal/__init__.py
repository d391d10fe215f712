"""Goals on a Temporal fleet. Temporal decides when and where a run happens, and no more."""

from ..extras import needs_extra

with needs_extra("temporal"):
    from .activities import GoalActivities
    from .workflow import Goal, GoalWorkflow, Standing

__all__ = ["Goal", "GoalActivities", "GoalWorkflow", "Standing"]
