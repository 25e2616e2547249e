import numpy as np
import pytest
from samples import sampled
from tiny_decoders import plain_logits, save_decoder

from recaffe.predictor import FallbackWarning
from recaffe.predictor.decoding import Decoder


@pytest.mark.parametrize(("kind", "level"), sampled([("spelled", 2), ("grouped", 2), ("spelled", 0)], every=3))
def test_the_cache_stays_on_the_host(adapter, tmp_path, kind, level):
    decoder = Decoder(save_decoder(tmp_path, kind), device="vulkan", optimization=level)
    with pytest.warns(FallbackWarning) as warned:
        logits = [decoder.feed(tokens) for tokens in ([5, 6, 7], [8], [9, 3])]
        decoder.rewind(3)
        logits.append(decoder.feed([8]))
    assert any("in host memory" in str(warning.message) for warning in warned)
    np.testing.assert_allclose(logits, plain_logits(tmp_path, [5, 6, 7, 8, 9, 3])[[2, 3, 5, 3]], rtol=1e-4, atol=5e-5)


@pytest.mark.filterwarnings("ignore::recaffe.predictor.FallbackWarning")
@pytest.mark.parametrize("kind", ["spelled", "grouped"])
def test_a_few_plans_serve_all_lengths(adapter, tmp_path, kind):
    decoder = Decoder(save_decoder(tmp_path, kind), device="vulkan")
    logits = [decoder.feed([token]) for token in range(140)]
    np.testing.assert_allclose(logits, plain_logits(tmp_path, range(140)), rtol=1e-4, atol=5e-5)
    assert decoder.predictor.plans_made <= 8
