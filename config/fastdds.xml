<?xml version="1.0" encoding="UTF-8"?>
<!-- Adds a shared-memory segment large enough for images. Who can be reached, and how, is left to ROS.
     Where /dev/shm is small, the nodes use this profile with a smaller segment_size. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>images</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="evcolor" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>images</transport_id>
      </userTransports>
      <builtin>
        <discovery_config>
          <!-- With the default five, nodes that start together often find each other 3 s late. -->
          <initialAnnouncements>
            <count>40</count>
          </initialAnnouncements>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
</profiles>
