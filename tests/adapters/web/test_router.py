from urllib.parse import quote

import pytest

from goalloop import InvalidInputError, ObjectiveService, StoreError, Tool
from goalloop.testing import tool_call
from goalloop.web import Allowance, Client, Operator, goal_router

OBJECTIVE = "/threads/t/objective"


def problem(response, status):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    return response.json()


async def test_it_cannot_be_built_without_authentication(new_agent):
    agent = await new_agent()
    with pytest.raises(TypeError, match="authenticate"):
        goal_router(agent)
    with pytest.raises(InvalidInputError, match="authenticate"):
        goal_router(agent, authenticate=None)


def test_a_client_with_no_resource_id_is_refused_rather_than_trusted():
    with pytest.raises(InvalidInputError, match="resource_id"):
        Client(None)


async def test_the_hosts_refusal_comes_as_a_problem_with_its_headers(new_agent, mounted):
    http = await mounted(await new_agent())
    del http.headers["X-Tenant"]
    response = await http.get("/objectives")
    assert problem(response, 401)["detail"] == "Sign in first."
    assert response.headers["WWW-Authenticate"] == "Tenant"


@pytest.mark.parametrize(("returned", "status"), [(None, 401), ("acme", 500)])
async def test_authentication_that_returns_no_client_lets_nobody_in(
    new_agent, mounted, returned, status
):
    http = await mounted(await new_agent(), authenticate=lambda: returned)
    assert (await http.get("/objectives")).status_code == status


async def test_an_objective_is_set_changed_paused_resumed_and_cleared(new_agent, mounted):
    http = await mounted(await new_agent(), allow=Allowance(max_runs=100))
    view = (await http.put(OBJECTIVE, json={"objective": "Ship it", "maxRuns": 7})).json()
    assert (view["resourceId"], view["limits"]["maxRuns"]) == ("acme", 7)
    view = (await http.patch(OBJECTIVE, json={"criteria": ["Tested"]})).json()
    assert (view["options"]["criteria"], view["options"]["maxRuns"]) == (["Tested"], 7)
    assert (await http.patch(OBJECTIVE, json={"maxRuns": None})).json()["limits"]["maxRuns"] == 50
    assert (await http.post(f"{OBJECTIVE}/pause")).json()["pauseReason"] == "user"
    assert (await http.post(f"{OBJECTIVE}/resume")).json()["status"] == "active"
    assert (await http.delete(OBJECTIVE)).status_code == 204
    assert "no objective" in problem(await http.get(OBJECTIVE), 404)["detail"]
    assert (await http.get(OBJECTIVE, params={"version": 4})).json()["status"] == "paused"


@pytest.mark.parametrize("thread_id", ["a/b", "/a//b/", "a/objective", "ü 目?#%2F&", "a/../b"])
async def test_a_thread_id_may_hold_any_printable_text(new_agent, mounted, thread_id):
    http = await mounted(await new_agent())
    path = f"/threads/{quote(thread_id, safe='')}/objective"
    await http.put(path, json={"objective": "Ship it"})
    assert (await http.post(f"{path}/pause")).json()["threadId"] == thread_id


@pytest.mark.parametrize(
    ("method", "route", "body", "creates"),
    [
        ("PUT", "objective", {"objective": "Mine now"}, True),
        ("POST", "messages", {"text": "Hello"}, True),
        ("POST", "runs", {"message": "Hello"}, True),
        ("GET", "objective", None, False),
        ("GET", "objective?version=1", None, False),
        ("PATCH", "objective", {}, False),
        ("DELETE", "objective", None, False),
        ("POST", "objective/pause", None, False),
        ("POST", "objective/resume", None, False),
        ("POST", "approvals/c/approve", None, False),
        ("POST", "approvals/c/decline", None, False),
        ("GET", "history", None, False),
        ("GET", "evaluations/1/case", None, False),
        ("GET", "chunks", None, False),
    ],
)
async def test_another_owners_thread_is_not_found(new_agent, mounted, method, route, body, creates):
    agent = await new_agent()
    before = await agent.set_objective("Secret", thread_id="theirs", resource_id="rival")
    http = await mounted(agent)
    theirs = problem(await http.request(method, f"/threads/theirs/{route}", json=body), 404)
    assert await agent.get_objective(thread_id="theirs") == before
    if not creates:
        assert theirs == (await http.request(method, f"/threads/none/{route}", json=body)).json()


async def test_a_list_is_the_callers_own_filtered_and_paged(new_agent, mounted):
    agent = await new_agent()
    for thread_id, owner in [("a", "acme"), ("b", "rival"), ("c", "acme"), ("d", None)]:
        await agent.set_objective("Ship it", thread_id=thread_id, resource_id=owner)
    await agent.pause_objective(thread_id="a")
    http = await mounted(agent)

    async def listed(**params):
        page = (await http.get("/objectives", params=params)).json()
        return [view["threadId"] for view in page["items"]], page["nextCursor"]

    first, cursor = await listed(limit=1)
    assert (first, await listed(cursor=cursor)) == (["c"], (["a"], None))
    assert await listed(status="paused") == (["a"], None)


async def test_history_is_paged_and_leads_to_the_case(new_agent, mounted):
    agent = await new_agent()
    http = await mounted(agent)
    await http.put(OBJECTIVE, json={"objective": "Ship it", "message": "Go"})
    await agent.run(thread_id="t")
    first = (await http.get("/threads/t/history", params={"limit": 2})).json()
    rest = (await http.get("/threads/t/history", params={"after": first["nextAfter"]})).json()
    assert [(e["type"], e["text"], e["actor"]) for e in first["items"]] == [
        ("ObjectiveSet", "Ship it", "user of acme"),
        ("MessageReceived", "Go", "user of acme"),
    ]
    assert (rest["items"][0]["version"], rest["nextAfter"]) == (3, None)
    [judged] = [e["version"] for e in rest["items"] if e["type"] == "EvaluationRecorded"]
    assert (await http.get(f"/threads/t/evaluations/{judged}/case")).json()["answer"] == "Finished."


async def test_a_repeated_idempotency_key_writes_nothing(new_agent, mounted):
    http = await mounted(await new_agent())
    for _ in range(2):
        await http.post(
            "/threads/t/messages", json={"text": "Hi"}, headers={"Idempotency-Key": "k"}
        )
    assert len((await http.get("/threads/t/history")).json()["items"]) == 1


@pytest.mark.parametrize(("answer", "deployed"), [("approve", [True]), ("decline", [])])
async def test_a_call_is_approved_or_declined(new_agent, mounted, answer, deployed):
    calls = []

    def deploy():
        calls.append(True)

    tools = [Tool(deploy, requires_approval=True)]
    agent = await new_agent([tool_call("deploy"), "Finished."], tools=tools)
    await agent.set_objective("Ship it", thread_id="t", resource_id="acme")
    [call] = (await agent.run(thread_id="t")).pending_approvals
    http = await mounted(agent)
    assert (await http.post(f"/threads/t/approvals/{call.call_id}/{answer}")).status_code == 204
    await http.post("/threads/t/runs")
    assert calls == deployed


async def test_resuming_at_a_limit_is_a_conflict(new_agent, mounted):
    agent = await new_agent(judge=["continue"])
    await agent.set_objective("Ship it", thread_id="t", resource_id="acme", max_runs=1)
    await agent.run(thread_id="t")
    http = await mounted(agent)
    assert problem(await http.post(f"{OBJECTIVE}/resume"), 409)["code"] == "budget_exhausted"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"objective": ', "JSON"),
        (b"{}", "objective"),
        (b'{"objective": "  "}', "blank"),
        (b'{"objective": "x", "maxRuns": true}', "maxRuns"),
        (b'{"objective": "x", "maxCost": NaN}', "maxCost"),
        (b'{"objective": "x", "max_runs": 1}', "max_runs"),
        (b'{"objective": "x", "metadata": {}}', "metadata"),
        (b'{"objective": "x", "resourceId": "rival"}', "resourceId"),
        (b'{"objective": "x", "\\ud800": 1}', "body"),
    ],
)
async def test_a_bad_body_is_a_problem_that_names_the_cause(new_agent, mounted, content, cause):
    http = await mounted(await new_agent())
    response = await http.put(
        OBJECTIVE, content=content, headers={"Content-Type": "application/json"}
    )
    assert cause in problem(response, 422)["detail"]
    assert (await http.get("/objectives")).json()["items"] == []


async def test_a_body_is_bounded_even_with_no_declared_length(new_agent, mounted):
    async def flood():
        for _ in range(5):
            yield b" " * 2**20

    http = await mounted(await new_agent())
    assert "bytes" in problem(await http.put(OBJECTIVE, content=flood()), 413)["detail"]


async def test_a_store_failure_keeps_its_details_in_the_log(new_agent, mounted, caplog):
    async def fail(_):
        raise StoreError("db.internal is down")

    agent = await new_agent()
    http = await mounted(agent)
    agent.journal.store.load = fail
    assert "db.internal" not in problem(await http.get(OBJECTIVE), 503)["detail"]
    assert "db.internal" in caplog.text


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"judge": "openai/small", "maxCost": 5, "criteria": ["Tested"]}, 200),
        ({"judge": "openai/large"}, 403),
        ({"maxCost": 5.01}, 403),
        ({"maxRuns": 1}, 403),
        ({"maxTokens": None}, 403),
        ({"prompt": "Say done."}, 403),
        ({"checks": []}, 403),
    ],
)
async def test_a_client_chooses_only_what_the_host_allows(new_agent, mounted, options, status):
    http = await mounted(await new_agent(), allow=Allowance(judges=["openai/small"], max_cost=5))
    await http.put(OBJECTIVE, json={"objective": "Ship it"})
    assert (await http.patch(OBJECTIVE, json=options)).status_code == status
    assert (await http.put(OBJECTIVE, json={"objective": "x"} | options)).status_code == status


async def test_leaving_a_limit_out_does_not_escape_its_ceiling(new_agent, mounted):
    agent = await new_agent(goal={"max_tokens": 9000})
    http = await mounted(agent, allow=Allowance(max_runs=100, max_tokens=1000, max_cost=5))
    limits = (await http.put(OBJECTIVE, json={"objective": "Ship it"})).json()["limits"]
    assert limits == {"maxRuns": 50, "maxTokens": 1000, "maxCost": 5, "maxDuration": None}
    assert (await http.patch(OBJECTIVE, json={"maxCost": None})).json()["limits"] == limits


async def test_an_operator_reaches_every_thread_and_option(new_agent, mounted):
    agent = await new_agent()
    await agent.set_objective("Ship it", thread_id="t", resource_id="rival")
    http = await mounted(agent, authenticate=lambda: Operator(actor="root"))
    assert (await http.patch(OBJECTIVE, json={"maxRuns": 900})).json()["limits"]["maxRuns"] == 900


async def test_a_service_has_the_controls_and_starts_no_runs(opened, mounted):
    http = await mounted(await opened(ObjectiveService(":memory:")))
    assert (await http.put(OBJECTIVE, json={"objective": "Ship it"})).status_code == 200
    assert (await http.post("/threads/t/runs")).status_code == 404


@pytest.mark.parametrize("paused", [False, True])
async def test_another_agents_goal_is_not_run(new_agent, mounted, paused):
    theirs = await new_agent(id="theirs", store="shared.db")
    await theirs.set_objective("Ship it", thread_id="t", resource_id="acme")
    if paused:
        await theirs.pause_objective(thread_id="t")
    before = await theirs.get_objective(thread_id="t")
    http = await mounted(await new_agent(store="shared.db"))
    response = await http.post("/threads/t/runs", json={"message": "Go"})
    assert "'theirs'" in problem(response, 409)["detail"]
    assert await theirs.get_objective(thread_id="t") == before
