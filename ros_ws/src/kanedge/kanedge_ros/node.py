"""The `field_inspect` node: its lifecycle and its controls."""

from rcl_interfaces.msg import SetParametersResult
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter
from std_srvs.srv import SetBool

from kanedge.errors import InputError
from kanedge.fleet.inspector import ERROR, WARN, Health
from kanedge.redact import redact
from kanedge_ros import parameters
from kanedge_ros.outputs import Outputs
from kanedge_ros.pipeline import Pipeline

_CHANGEABLE = {"model", "enabled"}


class FieldInspect(LifecycleNode):
    """Transitions, parameters and services share the default callback group, so never overlap."""

    def __init__(self) -> None:
        super().__init__("field_inspect")
        self._pipeline: Pipeline | None = None
        self._idle: Health | None = Health(WARN, "not configured", {})
        self._mirroring = False
        self._outputs = Outputs(self)
        parameters.declare(self)
        self.add_on_set_parameters_callback(self._on_parameters)
        self.create_service(SetBool, "~/enable", self._on_enable)
        # A paused simulation must not stop these, nor a slow model swap the diagnostics.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(0.25, self._keep_up, clock=steady)
        self.create_timer(1.0, self._report, MutuallyExclusiveCallbackGroup(), steady)

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        try:
            chosen, cameras = parameters.read(self)
            self._pipeline = Pipeline(self, self._outputs, chosen, cameras)
        except Exception as error:  # rclpy would swallow it, and say only that we failed.
            self._idle = Health(ERROR, redact(f"Cannot start: {error}"), {})
            self.get_logger().error(self._idle.summary)
            return TransitionCallbackReturn.FAILURE
        self._idle = Health(WARN, "not active", {})
        source = redact(", ".join(c.source or c.image_topic for c in cameras.values()))
        model = self._pipeline.inspector.model
        self.get_logger().info(f"Ready for {source}, with {model.label} on {model.backend.name}")
        if not chosen.mqtt_url:
            self.get_logger().info("No mqtt_url is set, so no result is sent to a survey")
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._pipeline.set_active(True)
        self._idle = None
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._pipeline.set_active(False)
        self._idle = Health(WARN, "not active", {})
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.release()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_cleanup

    def release(self) -> None:
        """Stop taking frames, and store what is still in memory."""
        self._idle = Health(WARN, "not configured", {})
        pipeline, self._pipeline = self._pipeline, None
        if pipeline:
            pipeline.close()

    def _on_parameters(self, changes: list[Parameter]) -> SetParametersResult:
        try:
            ours = (change for change in changes if parameters.is_ours(change.name))
            values = {change.name: parameters.typed(change.name, change.value) for change in ours}
            if self._pipeline and not self._mirroring:
                if fixed := ", ".join(sorted(values.keys() - _CHANGEABLE)):
                    raise InputError(f"deactivate and clean up the node before changing {fixed}")
                controls = self._pipeline.inspector.controls
                if "model" in values:
                    controls.swap_model(values["model"])
                if "enabled" in values:
                    controls.switch(values["enabled"])
        except Exception as error:  # The caller needs an answer, whatever a model's file holds.
            return SetParametersResult(successful=False, reason=redact(str(error)))
        return SetParametersResult(successful=True)

    def _on_enable(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        (outcome,) = self.set_parameters([Parameter("enabled", value=request.data)])
        response.success, response.message = outcome.successful, outcome.reason
        return response

    def _keep_up(self) -> None:
        if not self._pipeline:
            return
        self._pipeline.follow_cameras()
        # Remote control over MQTT changes these without us.
        controls = self._pipeline.inspector.controls
        for name, value in (("model", controls.model_name), ("enabled", controls.enabled)):
            if self.get_parameter(name).value != value:
                self._mirroring = True
                try:
                    self.set_parameters([Parameter(name, value=value)])
                finally:
                    self._mirroring = False

    def _report(self) -> None:
        pipeline, idle = self._pipeline, self._idle
        if pipeline:
            found = pipeline.health()
            for name, health in found.items():
                if idle and health.level < ERROR:
                    found[name] = Health(idle.level, idle.summary, health.values)
            self._outputs.health(found)
        elif idle:
            self._outputs.health({"": idle})
