import subprocess
from pathlib import Path

import jsonschema
import pytest
import ray
import yaml

import beliefmesh as bm

DEPLOY = Path(__file__).parents[2] / "deploy"
RAY_JOB = yaml.safe_load((DEPLOY / "rayjob.yaml").read_text())


def closed(schema):
    """The schema, made to refuse keys that it does not list."""
    if not isinstance(schema, dict):
        return schema
    inner = {key: closed(value) for key, value in schema.items()}
    return (
        {"additionalProperties": False, **inner}
        if schema.get("type") == "object" and "properties" in schema
        else inner
    )


def test_the_ray_job_fits_kuberays_schema(data):
    definition = yaml.load((data / "kuberay/ray.io_rayjobs.yaml").read_text(), yaml.CSafeLoader)
    version = next(version for version in definition["spec"]["versions"] if version["name"] == "v1")
    schema = closed(version["schema"]["openAPIV3Schema"])
    validator = jsonschema.Draft7Validator(schema)
    validator.validate(RAY_JOB)
    assert not validator.is_valid({**RAY_JOB, "spec": {**RAY_JOB["spec"], "entrypiont": ""}})


def test_the_ray_job_has_a_token_and_our_versions():
    cluster = RAY_JOB["spec"]["rayClusterSpec"]
    assert cluster["authOptions"] == {"mode": "token"}
    assert cluster["rayVersion"].split(".")[:2] == ray.__version__.split(".")[:2]
    assert cluster["headGroupSpec"]["template"]["spec"]["containers"][0]["image"].endswith(bm.__version__)


def test_every_compose_service_needs_the_token():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    assert all(":?" in service["environment"]["RAY_AUTH_TOKEN"] for service in services.values())


@pytest.mark.parametrize("script", ["slurm.sbatch", "hosts/head.sh", "hosts/worker.sh"])
def test_scripts_parse(script):
    subprocess.run(["bash", "-n", DEPLOY / script], check=True)
