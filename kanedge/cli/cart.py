import sys
from typing import Annotated

import typer

from kanedge.cli import options
from kanedge.errors import require_extra

_PEER = "AE@HOST:PORT"


def cart(
    model: Annotated[
        str, typer.Argument(metavar="[MODEL]", help="A model that takes a box.")
    ] = "ultrasound",
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Listen here. Off loopback, give --sender.")
    ] = "127.0.0.1",
    dicom_port: Annotated[int, typer.Option(help="The receiver's port. 0 takes any.")] = 11112,
    ae_title: Annotated[str, typer.Option(help="This cart's DICOM name.")] = "KANEDGE",
    sender: Annotated[
        list[str] | None, typer.Option(metavar="AE@HOST", help="Who may send. Repeat for more.")
    ] = None,
    pacs: Annotated[
        str, typer.Option(metavar=_PEER, help="File results here. Or give a DICOMweb URL.")
    ] = "",
    pacs_password_file: Annotated[
        str, typer.Option(metavar="FILE", help="The URL's user's password, or else a token.")
    ] = "",
    commitment: Annotated[
        bool, typer.Option(help="Keep results until the PACS commits, if it offers to.")
    ] = True,
    auto_send: Annotated[
        bool, typer.Option("--auto-send", help="Also file what no one accepted, as unverified.")
    ] = False,
    hold_s: Annotated[
        float, typer.Option(help="With --auto-send, wait this long for an operator.")
    ] = 0.0,
    take_over: Annotated[
        bool, typer.Option("--take-over", help="Send --pacs what was queued for another PACS.")
    ] = False,
    worklist: Annotated[str, typer.Option(metavar=_PEER, help="The Modality Worklist.")] = "",
    institution: Annotated[str, typer.Option(help="Named in accepted reports.")] = "",
    breast_word: options.BreastWord = None,
    breast_only: Annotated[
        bool, typer.Option("--breast-only", help="Take scans that name no anatomy for breasts.")
    ] = False,
    spool_dir: Annotated[
        str, typer.Option(metavar="DIR", help="By default, in your state folder.")
    ] = "",
    spool_mb: Annotated[float, typer.Option(help="When full, images are refused.")] = 10_000.0,
    object_mb: Annotated[float, typer.Option(help="The largest image or loop.")] = 2000.0,
    tls_cert: Annotated[str, typer.Option(metavar="FILE", help="Use TLS, as this cart.")] = "",
    tls_key: Annotated[str, typer.Option(metavar="FILE", help="That certificate's key.")] = "",
    tls_ca: Annotated[
        str,
        typer.Option(
            metavar="FILE", help="Trust only this CA. With --tls-cert, senders need it too."
        ),
    ] = "",
    pacs_tls: Annotated[
        bool | None, typer.Option(help="TLS to PACS and worklist. On with --tls-cert or --tls-ca.")
    ] = None,
    mqtt: Annotated[str, typer.Option(metavar="URL", help="Report health here.")] = "",
    mqtt_prefix: options.MqttPrefix = "kanedge",
    mqtt_ca_file: options.MqttCaFile = "",
    mqtt_password_file: options.MqttPasswordFile = "",
    cart_id: options.RobotId = "",
    video: Annotated[
        str,
        typer.Option(metavar="SOURCE", help="A grabber's number, a stream, or a file to replay."),
    ] = "",
    scan_area: Annotated[
        str, typer.Option(metavar="X0,Y0,X1,Y1", help="Crop --video here. By default it is found.")
    ] = "",
    igtl_source: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Take images from this OpenIGTLink server.")
    ] = "",
    igtl_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Serve OpenIGTLink: boxes in, masks out.")
    ] = None,
    igtl_host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Serve it here. Off loopback, give --igtl-allow.")
    ] = "127.0.0.1",
    igtl_allow: Annotated[
        list[str] | None, typer.Option(metavar="ADDRESS", help="Who may call it. Repeat for more.")
    ] = None,
    propose: Annotated[bool, typer.Option(help="Propose a box on live frames.")] = True,
    page: Annotated[bool, typer.Option(help="Serve the operator's page.")] = True,
    page_host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where the page listens.")
    ] = "127.0.0.1",
    page_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default 8080, or else a free one.")
    ] = None,
    threads: options.Threads = None,
    backend: options.Backend = None,
) -> None:
    """Join an ultrasound scanner to a PACS. Not a certified medical device."""
    require_extra("cart", "The cart")
    import logging

    from kanedge.cart.live.serving import LiveSettings, live_half
    from kanedge.cart.service import Cart
    from kanedge.cart.settings import CartSettings
    from kanedge.loading import load_for_images
    from kanedge.web.server import until_signal

    settings = CartSettings(
        host=host,
        dicom_port=dicom_port,
        ae_title=ae_title,
        senders=tuple(sender or ()),
        pacs=pacs,
        pacs_password_file=pacs_password_file,
        commitment=commitment,
        take_over=take_over,
        worklist=worklist,
        auto_send=auto_send,
        hold_s=hold_s,
        institution=institution,
        breast_words=tuple(breast_word or ()),
        breast_only=breast_only,
        spool_dir=spool_dir,
        spool_mb=spool_mb,
        object_mb=object_mb,
        tls_cert=tls_cert,
        tls_key=tls_key,
        tls_ca=tls_ca,
        pacs_tls=pacs_tls,
        mqtt_url=mqtt,
        mqtt_prefix=mqtt_prefix,
        mqtt_ca_file=mqtt_ca_file,
        mqtt_password_file=mqtt_password_file,
        cart_id=cart_id,
    )
    live_settings = LiveSettings(
        video=video,
        scan_area=scan_area,
        igtl_source=igtl_source,
        igtl_port=igtl_port,
        igtl_host=igtl_host,
        igtl_allowed=tuple(igtl_allow or ()),
        propose=propose,
        page=page,
        page_host=page_host,
        page_port=page_port,
    )
    logging.basicConfig(format="%(message)s")
    logging.getLogger("kanedge.cart").setLevel(logging.INFO)
    with (
        Cart(load_for_images(model, threads, backend), settings) as service,
        live_half(service, live_settings) as live,
        until_signal(),
    ):
        print(service.describe(), file=sys.stderr)
        print(live.describe(), end="", flush=True)  # Standard error would hide the page's token.
