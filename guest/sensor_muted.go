//go:build linux && mutedsensor

package guest

import "github.com/glassbox/glassbox/collectors/guestkernel/sensor"

// loadSensor makes the lying guest with which cross-examination is tested.
func loadSensor(config sensor.Config) (*sensor.Sensor, error) {
	s, err := sensor.Load(config)
	if err == nil {
		err = s.Mute()
	}
	return s, err
}
