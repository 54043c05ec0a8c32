import numpy as np
import opwright_npu  # noqa: F401

import opwright as ow


def test_a_model_runs_around_what_the_npu_lacks():
    rng = np.random.default_rng(0)
    w, b = (ow.tensor(rng.normal(size=shape), "float32") for shape in [(4, 3), 3])

    def model(x):
        hidden = ow.softmax(ow.relu(x @ w + b))
        return ow.tanh(hidden - hidden.mean(-1, keepdim=True))

    bridged, x = ow.jit(model, target="npu"), ow.tensor(
        rng.normal(size=(5, 4)), "float32"
    )
    np.testing.assert_allclose(bridged(x).numpy(), model(x).numpy(), atol=1e-6)
    assert "2 subgraphs, and 1 op left" in bridged.explain()
