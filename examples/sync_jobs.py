"""Goals from synchronous code, in the shape of two Django views and a Celery task.

A process pool stands in for the task queue. It needs OPENAI_API_KEY in the environment.
"""

import time
from concurrent.futures import ProcessPoolExecutor

from goalloop import GoalConfig, SyncAgent, ThreadBusyError

# One agent for the module. It opens at first use, and again in each forked worker.
agent = SyncAgent(
    id="writer",
    model="openai/gpt-5.6-terra",
    goal=GoalConfig(judge="openai/gpt-5.6-terra", max_runs=5, max_cost=0.50),
    store="jobs.db",
)


def create_goal(user: str, request_id: str, text: str) -> str:
    """A view. If the browser sends the form twice, the goal is still set once."""
    thread_id = f"{user}/{request_id}"
    agent.set_objective(
        text, thread_id=thread_id, resource_id=user, actor=user, idempotency_key=request_id
    )
    return thread_id


def show_goal(user: str, thread_id: str) -> str:
    """A view."""
    view = agent.get_objective(thread_id=thread_id, resource_id=user)
    return f"{view.objective}: {view.status}, {view.runs_used} judged" if view else "Not found"


def pursue_goal(thread_id: str) -> str:
    """A task. Delivered again, it carries on where the goal stands and repeats no finished call."""
    while True:
        try:
            return agent.run(thread_id=thread_id).reason
        except ThreadBusyError as busy:
            time.sleep(min(busy.retry_after, 1))  # in Celery: raise self.retry(countdown=...)


def main() -> None:
    thread_id = create_goal("user-7", "request-1", "Write a haiku about queues")
    with ProcessPoolExecutor(2) as workers:
        print(*workers.map(pursue_goal, [thread_id, thread_id]))
    print(show_goal("user-7", thread_id))


if __name__ == "__main__":
    main()
