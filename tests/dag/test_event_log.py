import dagster as dg
import pytest

from eval_pipeline.dag.event_log import EventLog
from eval_pipeline.dag.instance import dagster_home, project_instance
from eval_pipeline.store.store import Store


@pytest.mark.integration
@pytest.mark.own_instance
def test_another_reader_sees_each_event_at_once_and_the_users_storage_is_kept(tmp_path):
    store = Store(tmp_path / "store")
    with (
        project_instance(store, keeps_connections=True) as writer,
        project_instance(store) as reader,
    ):
        assert isinstance(writer.event_log_storage, EventLog)
        run_id = dg.materialize([dg.asset(name="a")(lambda: None)], instance=writer).run_id
        assert reader.get_latest_materialization_event(dg.AssetKey("a")).run_id == run_id
        assert reader.all_logs(run_id)[-1].dagster_event.is_job_success

    settings = f"storage: {{sqlite: {{base_dir: '{tmp_path / 'own'}'}}}}"
    (dagster_home(store) / "dagster.yaml").write_text(settings)
    with project_instance(store, keeps_connections=True) as elsewhere:
        assert elsewhere.get_runs() == elsewhere.get_asset_keys() == []
