from reground_core.settings import Settings
from reground_trainer.paraphrase.remote import RemoteLLM
from reground_trainer.paraphrase.replies import Replies
from reground_trainer.paraphrase.tasks import RELATED
from tests.remote.servers import completion, refusal, serving


async def test_a_declined_text_is_left_out_alone_and_asked_again_by_a_rerun(tmp_path, caplog):
    def answer(_, body):
        return refusal(400, "Not that.") if "zweihander" in body["messages"][-1]["content"] else completion("seat")

    with serving(answer) as server:
        settings = Settings(model="m", backend="openai", vlm_url=server.url)
        replies = Replies(RemoteLLM(settings.spec("agent"), settings), tmp_path / "replies")
        assert await replies.ask(RELATED, ["zweihander", "chair"]) == {"zweihander": "", "chair": "seat"}
        assert "left out 'zweihander'" in caplog.text
        server.answer = lambda *_: completion("sword")
        assert await replies.ask(RELATED, ["zweihander", "chair"]) == {"zweihander": "sword", "chair": "seat"}
