from dure.sdk import Task, agent


@agent(repeatable=True)
async def bullets(task: Task) -> str:
    """Turns a list of changes, separated by semicolons or lines, into Markdown bullets."""
    changes = [change.strip() for change in task.input.replace(";", "\n").splitlines()]
    return "".join(f"- {change[0].upper()}{change[1:]}\n" for change in changes if change)
