"""Source timestamps, array nodes, and the certificate that the manual creates."""

import asyncio
import subprocess
from datetime import UTC, datetime

from asyncua import ua
from cryptography import x509

from meltwatch.service.plc.opcua_server import OpcUaServer
from tests.manual.manual_pages import extract_code_blocks
from tests.service.plc.client import PlcClient
from tests.support.fake_pipeline import run_scripted_station


def test_source_timestamp_is_the_time_of_the_last_change(start_server):
    async def read_timestamps():
        async with start_server() as (_, url), PlcClient(url) as plc:
            before_start = datetime.now(UTC)
            await plc.write_nodes(WeldActive=True)
            unchanged, changed = [
                await plc.get_node(ua.NodeId(name, 2)).read_data_value()
                for name in ("Verdict", "Welding")
            ]
            return unchanged.SourceTimestamp, before_start, changed.SourceTimestamp

    unchanged_at, before_start, changed_at = asyncio.run(read_timestamps())
    assert unchanged_at < before_start <= changed_at


def test_index_range_write_keeps_the_other_rework_seams(tmp_path):
    async def write_second_element():
        async with run_scripted_station(data_dir=tmp_path, plc={"port": 0}) as pipeline:
            server = OpcUaServer(pipeline.station)
            async with server.serve_clients(), PlcClient(server.url) as plc:
                await plc.write_nodes(ReworkSeams=(7,))
                value = ua.DataValue(ua.Variant([9], ua.VariantType.Int32))
                node = plc.get_node(ua.NodeId("ReworkSeams", 2))
                await node.write_attribute(ua.AttributeIds.Value, value, "1")
                return server.inputs.rework_seams

    assert asyncio.run(write_second_element()) == (7, 9)


def test_manual_certificate_has_the_fields_of_part_6(tmp_path):
    (command,) = extract_code_blocks("plc.md", "sh")
    subprocess.run(["sh", "-c", command], cwd=tmp_path, check=True, capture_output=True)
    certificate = x509.load_pem_x509_certificate((tmp_path / "certificate.pem").read_bytes())
    extensions = {type(extension.value): extension.value for extension in certificate.extensions}
    usage = extensions[x509.KeyUsage]
    assert certificate.subject.get_attributes_for_oid(x509.NameOID.ORGANIZATION_NAME)
    assert set(map(type, extensions[x509.SubjectAlternativeName])) == {
        x509.UniformResourceIdentifier,
        x509.DNSName,
        x509.IPAddress,
    }
    assert not extensions[x509.BasicConstraints].ca
    assert all([usage.digital_signature, usage.content_commitment, usage.key_cert_sign])
    assert all([usage.key_encipherment, usage.data_encipherment])
    assert x509.ExtendedKeyUsageOID.SERVER_AUTH in extensions[x509.ExtendedKeyUsage]
    assert x509.AuthorityKeyIdentifier in extensions
