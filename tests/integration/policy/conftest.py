import pytest


@pytest.fixture(params=["run", "exec"])
def inside(request, agentrt, bundle):
    """Runs a script in the hardened bundle: once as its program, once through exec."""
    if request.param == "run":
        return lambda script: agentrt.sh(bundle, script)
    return lambda script: agentrt.launch(bundle).sh(script)
