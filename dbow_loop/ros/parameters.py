"""A node whose ROS parameters are the fields of `Config`."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter as RosParameter
from rclpy.utilities import remove_ros_args

from dbow_loop.config import PARAMETERS, Config, Parameter
from dbow_loop.errors import ConfigError
from dbow_loop.parameter_file import NODE_NAME, check_files_apply, without_ros_parameters


class ConfiguredNode(Node):
    """Declares every parameter and keeps `config` equal to them. A bad start raises a ConfigError."""

    def __init__(self, arguments: Sequence[str]) -> None:
        """`arguments` are those that rclpy was started with."""
        super().__init__(
            NODE_NAME,
            # The only public way to see every name that the user gave, and so the misspelt ones.
            automatically_declare_parameters_from_overrides=True,
            # All logic runs on header stamps, and following a fast /clock burns CPU in rclpy.
            parameter_overrides=[RosParameter("use_sim_time", value=False)],
        )
        # ROS ignores both a stray argument and a file that is written for another node.
        if stray := remove_ros_args(list(arguments))[1:]:
            usage = "--ros-args [-p NAME:=VALUE] [-r TOPIC:=OTHER] [--params-file FILE]"
            raise ConfigError(f"unknown argument {stray[0]}; the node takes {usage}")
        files = [path for flag, path in pairwise(arguments) if flag == "--params-file"]
        # A pipe has been emptied by now.
        check_files_apply((path for path in files if Path(path).is_file()), self.get_fully_qualified_name())
        given = without_ros_parameters({n: p.value for n, p in self.get_parameters_by_prefix("").items()})
        self.config = Config().updated(given)
        for parameter in PARAMETERS.values():
            if parameter.name in given:
                self.undeclare_parameter(parameter.name)
            value = getattr(self.config, parameter.name)
            self.declare_parameter(parameter.name, value, _descriptor(parameter), ignore_override=True)

    def set_parameters_atomically(self, parameter_list: list[RosParameter]) -> SetParametersResult:
        """Serve `ros2 param set`. A callback would not do: rclpy refuses 1 for 1.0 before calling it."""
        changes = without_ros_parameters({p.name: p.value for p in parameter_list})
        try:
            config = self.config.updated(changes)
        except ConfigError as error:
            return SetParametersResult(successful=False, reason=str(error))
        result = super().set_parameters_atomically(
            [
                RosParameter(p.name, value=getattr(config, p.name)) if p.name in changes else p
                for p in parameter_list
            ]
        )
        if result.successful:
            self.config = config
            self.on_config()
        return result

    def on_config(self) -> None:
        """Called after `config` has changed."""


def _descriptor(parameter: Parameter) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(description=parameter.help, read_only=not parameter.live)
    if parameter.choices:
        descriptor.additional_constraints = " or ".join(parameter.choices)
    if parameter.bounds:
        low, high = parameter.bounds
        if isinstance(parameter.default, float):
            descriptor.floating_point_range = [
                FloatingPointRange(from_value=float(low), to_value=float(high))
            ]
        else:
            descriptor.integer_range = [IntegerRange(from_value=int(low), to_value=int(high))]
    return descriptor
