"""Short ways to run a plan and to read what came of it."""

from tests.support.waiting import until


async def start(stack, *steps, fields=None, **plan):
    return await stack.client.submit(plan={"steps": list(steps), **plan}, **fields or {})


async def finish(stack, *steps, **plan):
    return await (await start(stack, *steps, **plan)).result()


def statuses(view):
    return {step.id: str(step.status) for step in view.steps}


async def facts(run, kind):
    return [fact for fact in await run.journal() if isinstance(fact, kind)]


async def waiting_for(run, words):
    """The run's view, once `dure why` would say these words."""

    async def says():
        view = await run.read()
        return view if words in (view.waiting or "") else None

    return await until(says)
