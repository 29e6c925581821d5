<?xml version="1.0" encoding="UTF-8"?>
<!--
  Gives Fast DDS a shared-memory segment that holds whole images; its own has 512 kB, and a best-effort
  camera then loses most large frames. Name this file in FASTRTPS_DEFAULT_PROFILES_FILE, for the camera's
  process and for the node's. It adds no network transport, so ROS's discovery range still holds.
-->
<dds xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>large_segment</transport_id>
        <type>SHM</type>
        <segment_size>33554432</segment_size>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="large_images" is_default_profile="true">
      <rtps>
        <userTransports>
          <transport_id>large_segment</transport_id>
        </userTransports>
      </rtps>
    </participant>
  </profiles>
</dds>
