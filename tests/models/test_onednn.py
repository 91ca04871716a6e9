"""oneDNN's products give torch's outputs and gradients."""

import pytest
import torch

from selfpretrain.models.onednn import OneDnnMode


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
@pytest.mark.parametrize("has_bias", [True, False])
def test_a_linear_layer_has_the_same_outputs_and_gradients(has_bias):
    torch.manual_seed(0)
    layer, states = torch.nn.Linear(256, 384, has_bias), torch.randn(3, 70, 256, requires_grad=True)
    with OneDnnMode():
        ours = layer(states)
    assert ours.grad_fn.name() == "LinearBackward"
    found, wanted = (
        [output, *torch.autograd.grad(output.sin().sum(), [states, *layer.parameters()])]
        for output in (ours, layer(states))
    )
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)
