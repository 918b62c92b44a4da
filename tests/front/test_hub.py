import selectors
import socket

import huggingface_hub

from reground_core.hub import fetch_model


def test_an_endless_timeout_becomes_one_that_can_be_waited_for(monkeypatch, tmp_path):
    def download(*_, **__):
        with selectors.DefaultSelector() as selector:
            selector.register(ready, selectors.EVENT_WRITE)
            assert selector.select(huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT)
        return tmp_path

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 10**10)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    ready, other = socket.socketpair()
    with ready, other:
        assert fetch_model("owner/model")[0] == tmp_path
