from fourfold.runner.cluster.packing import pack, unpack


def test_a_transformer_that_has_shown_its_hidden_states_still_shows_them_after_the_journey():
    import torch
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "num_hidden_layers": 2}
    model, tokens = BertModel(BertConfig(vocab_size=10, **sizes)).eval(), torch.tensor([[1, 2, 3]])
    before = model(tokens, output_hidden_states=True).hidden_states
    after = unpack(pack(model))(tokens, output_hidden_states=True).hidden_states
    assert len(after) == 3 and all(map(torch.equal, before, after))
