"""Probes that return the signatures of the product's public interfaces, by snapshot section."""

import asyncio
import json
import re
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from asyncua import Client, ua
from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect

from tests.contract.fixture_files import run_command
from tests.contract.signatures import describe_csv_header, describe_operation, describe_values

TIMEOUT_S = 60
MESSAGE_KINDS = {"status", "frames", "alarms", "weld start", "weld defect", "weld end"}
DEPTH_PARAMETERS = {"fluence_j_cm2": 4, "frequency_mhz": 0.2, "speed_mm_s": 20}


def describe_command(command):
    """Return the signature of the arguments and options in the `--help` of `command`."""
    text = run_command(*command.split(), "--help").stdout
    signature, argument_count = {}, 0
    for heading, body in re.findall(r"^(\w+):\n((?:  .*\n)+)", text, re.MULTILINE):
        for entry in re.split(r"\n(?=  \S)", body):
            declaration = re.split(r"\s{2,}", entry.strip())[0]
            properties = set() if "required]" in entry else {"optional"}
            if choices := re.search(r"[\w-]+(\|[\w-]+)+", declaration):
                properties |= {f"={choice}" for choice in choices[0].split("|")}
            if heading == "Arguments":
                signature[f"argument.{argument_count}"] = properties
                argument_count += 1
            elif heading == "Options":
                takes_value = re.search(r" [^-/\s]", declaration)
                for flag in re.findall(r"(?<!\S)--[\w-]+", declaration):
                    signature[flag] = properties | {"value" if takes_value else "flag"}
    return signature


def probe_commands(commands):
    with ThreadPoolExecutor(2) as executor:
        return dict(zip(commands, executor.map(describe_command, commands), strict=True))


def probe_command_outputs(directory):
    """Describe the JSON and CSV that commands write for the fixtures in `directory`."""
    model, dataset = ("--model", directory / "model"), directory / "dataset"
    commands = {
        "analyze": [dataset / "bad", "--speed-mm-s", 20, "--frames", directory / "states.csv"],
        "evaluate": [dataset],
        "bench": ["--recording", dataset / "good", "--seconds", 0.01],
        "doctor": ["--source", "none", "--data-dir", directory / "doctor-data"],
    }
    signatures = {}
    for name, options in commands.items():
        exit_codes = (0, 1) if name == "doctor" else (0,)
        process = run_command(name, *options, *model, "--json", exit_codes=exit_codes)
        signatures[f"{name} --json"] = describe_values(json.loads(process.stdout))
    simulated = directory / "simulated"
    run_command("simulate", simulated, "--welds", 1, "--frames", 20, "--width", 64, "--height", 64)
    tables = {
        "analyze --frames": (directory / "states.csv").read_text(encoding="utf-8"),
        "simulate: labels.csv": (simulated / "labels.csv").read_text(encoding="utf-8"),
        "simulate: frames.csv": min(simulated.glob("*/frames.csv")).read_text(encoding="utf-8"),
        "depth example": run_command("depth", "example").stdout,
        "depth predict --extrapolate": run_command(
            "depth", "predict", directory / "monotone", directory / "settings.csv", "--extrapolate"
        ).stdout,
    }
    return signatures | {name: describe_csv_header(text) for name, text in tables.items()}


def probe_openapi(client):
    document = client.get("/openapi.json").json()
    return {
        f"{method.upper()} {re.sub(r'{\w+}', '{}', path)}": describe_operation(
            operation, document["components"]["schemas"]
        )
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    }


def probe_websocket(client):
    """Describe the live stream, up to the end of the first complete weld with a defect."""
    url = str(client.base_url.copy_with(scheme="ws").join("/api/live?frames=true"))
    headers = {"Authorization": client.headers["Authorization"]}
    messages, deadline = defaultdict(list), time.monotonic() + TIMEOUT_S
    with connect(url, additional_headers=headers, proxy=None, max_queue=None) as connection:
        while missing := MESSAGE_KINDS - messages.keys():
            assert time.monotonic() < deadline, f"no {missing} message within {TIMEOUT_S} s"
            message = json.loads(connection.recv(TIMEOUT_S))
            kind = f"{message['type']} {message.get('event', '')}".strip()
            if kind != "weld end" or ("weld start" in messages and message["defects"]):
                messages[kind].append(message)
    return {kind: describe_values(*messages[kind]) for kind in sorted(MESSAGE_KINDS)}


def describe_response(response):
    media_type = response.headers.get("content-type", "").partition(";")[0]
    signature = {"(response)": {str(response.status_code), *media_type.split()}}
    if "x-frame" in response.headers:
        signature["(X-Frame)"] = set()
    if media_type == "application/json":
        signature |= describe_values(response.json())
    if media_type == "text/csv":
        signature |= describe_csv_header(response.text)
    return signature


def poll_response(client, path, predicate):
    """Return the first response to GET `path` whose JSON body satisfies `predicate`."""
    deadline = time.monotonic() + TIMEOUT_S
    while not predicate((response := client.get(path)).json()):
        assert time.monotonic() < deadline, f"GET {path} after {TIMEOUT_S} s: {response.text}"
        time.sleep(0.02)
    return response


def wait_for_defect(client):
    """Return the first status response in which the running weld has a defect."""
    return poll_response(
        client, "/api/status", lambda body: body["weld"] and body["weld"]["defects"]
    )


def probe_responses(client, directory):
    """Describe real responses of a server that plays `dataset/bad` on the fixture's records."""
    responses = {}

    def send_request(request, case="", **options):
        method, path = request.split()
        response = client.request(method, path, **options)
        responses[f"{request} {case}".strip()] = response
        return response

    responses["GET /readyz"] = poll_response(client, "/readyz", lambda body: body["ready"])
    responses["GET /api/status"] = wait_for_defect(client)
    send_request("GET /api/welds", params={"limit": 1000})
    for path in (
        *("/", "/review", "/teach", "/setup", "/planner", "/docs", "/sign-in", "/healthz"),
        *("/api/access", "/api/plc", "/api/programs", "/api/preview.jpg", "/api/exposure"),
        *("/api/welds.csv", "/api/welds/1", "/api/welds/999999", "/api/yield"),
        *("/api/welds/1/trace", "/api/welds/1/report", "/api/welds/1/labels", "/api/events"),
        *("/api/welds/1/frames/20", "/api/welds/1/frames/20/explanation", "/api/alarms"),
        *("/api/audit", "/api/storage", "/api/models", "/api/teaching", "/api/depth/models"),
        *("/api/teaching/suggestions", "/api/teaching/dataset.zip", "/api/depth/models/monotone"),
    ):
        send_request(f"GET {path}")

    start_signal = {"part_id": "A-1", "program": "seam"}
    weld_id = send_request("POST /api/welds/start", json=start_signal).json()["id"]
    wait_for_defect(client)
    send_request("POST /api/welds/stop", json={"weld_id": weld_id})
    send_request("POST /api/welds/stop", "(repeated)", json={"weld_id": weld_id})
    send_request("POST /api/welds/start", "(invalid)", json={"part_id": "A" * 201})
    send_request("POST /api/alarms/2/acknowledge")
    send_request("POST /api/alarms/acknowledge", json={"up_to": 3})
    send_request("DELETE /api/welds/1/labels/1")
    send_request("POST /api/welds/1/labels", json={"start": 0, "end": 4, "label": "idle"})

    depth_model = {"model": "monotone"}
    for case, parameters in (("", DEPTH_PARAMETERS), ("(batch)", [DEPTH_PARAMETERS])):
        send_request("POST /api/depth/predict", case, json=depth_model | {"parameters": parameters})
    for case, depth in (("", 5), ("(infeasible)", 5000)):
        send_request("POST /api/depth/solve", case, json=depth_model | {"depth": depth})
    axes = {"x": "fluence_j_cm2", "y": "frequency_mhz", "fixed": {"speed_mm_s": 20}}
    send_request("POST /api/depth/map", json=depth_model | axes)

    files = [("files", (path.name, path.read_bytes())) for path in (directory / "model").iterdir()]
    identity = send_request("POST /api/models/import", files=files).json()["imported"]
    send_request(f"POST /api/models/{identity}/activate")
    send_request("POST /api/models/rollback")
    send_request("POST /api/teaching/teach")
    return {name: describe_response(response) for name, response in responses.items()}


def probe_metrics(client):
    signature = defaultdict(set)
    for family in text_string_to_metric_families(client.get("/metrics").text):
        for sample in family.samples:
            signature[sample.name] |= {family.type, *(f"label={name}" for name in sample.labels)}
    return {"metrics": dict(signature)}


def probe_opc_ua(client):
    url = client.get("/api/plc").json()["url"]
    token = client.headers["Authorization"].removeprefix("Bearer ")
    return {"Objects/Meltwatch": asyncio.run(describe_nodes(url, token))}


async def describe_nodes(url, token):
    """Return each node's id, data type and access, by its browse name."""
    client, signature = Client(url, timeout=TIMEOUT_S), {}
    client.set_user("contract")
    client.set_password(token)
    async with client:
        namespace_index = await client.get_namespace_index("urn:meltwatch")
        root = await client.nodes.objects.get_child_from_string(f"{namespace_index}:Meltwatch")
        for node in await root.get_variables():
            name = (await node.read_browse_name()).Name
            is_writable = ua.AccessLevel.CurrentWrite in await node.get_access_level()
            signature[name] = {
                node.nodeid.to_string().replace(name, "NAME"),
                (await node.read_data_type_as_variant_type()).name,
                "writable" if is_writable else "read-only",
            }
    return signature
